"""Learning the labels of dead letters once their cause is mended."""
