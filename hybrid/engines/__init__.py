"""What trains networks: the trainer that all engines share, and a folder for each engine."""
