from knnstream_daemon.cli import main

main()
