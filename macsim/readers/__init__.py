"""Files in: models, data and saved networks."""
