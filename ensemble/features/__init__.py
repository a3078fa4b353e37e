"""From rows to the model's columns: a row's own features, its calendar, and what came before it."""
