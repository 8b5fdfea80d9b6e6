"""Tokenizers, corpora and batches: token ids, and nothing of what they mean."""
