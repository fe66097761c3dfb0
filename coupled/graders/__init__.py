"""Turn a reply into an answer and a score."""
