"""Tables of scores, contact sheets and galleries."""
