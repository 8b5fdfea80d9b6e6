"""What there is to learn, and what there is to judge a model by."""
