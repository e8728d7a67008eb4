apiVersion: 1
providers:
  - name: knnstream
    type: file
    options:
      path: /etc/dashboards
