"""The transformer, its named tensors, and sampling."""
