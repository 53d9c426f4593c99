"""`regress`: a formula's terms as a mixed model of embeddings, with their shares and tests."""
