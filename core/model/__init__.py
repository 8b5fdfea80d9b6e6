"""The transformer, the bigram baseline and sampling."""
