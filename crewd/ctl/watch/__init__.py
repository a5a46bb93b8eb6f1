"""`status --watch`, on Textual. Nothing else imports it."""
