"""Languages, tokenizers, corpora and batches."""
