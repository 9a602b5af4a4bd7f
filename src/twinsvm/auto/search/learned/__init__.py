"""A kernel of additive and Laplacian terms, whose parameters maximise the marginal likelihood."""
