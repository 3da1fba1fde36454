"""The local web app: from raw recordings to a count."""
