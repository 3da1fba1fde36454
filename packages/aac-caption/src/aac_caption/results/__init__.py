"""What is made of captions: scores, tables and the page to listen to."""
