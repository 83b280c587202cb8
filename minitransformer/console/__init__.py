"""What the commands need of the terminal and of Python: flags, streams and start-up."""
