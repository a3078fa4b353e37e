"""The paper's experiments (sections 5 and 6), run on generated streams."""
