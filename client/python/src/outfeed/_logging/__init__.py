"""What is behind `Run`: who is writing, and the way from a log call to a numbered batch."""
