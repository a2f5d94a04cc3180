"""What every learner shares: its settings, the job that goes in and the model that comes out."""
