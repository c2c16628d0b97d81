"""All about n-grams: counting them, a model made of their counts, and their learned rows."""
