"""What trains networks: the trainer that all engines share, and one folder an engine."""
