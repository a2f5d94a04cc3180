"""The neural methods: the bag classifier, its VAE, and the trainer."""
