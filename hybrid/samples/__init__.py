"""What a sample is: a tree of numbers, categories, records and bags, and its schema."""
