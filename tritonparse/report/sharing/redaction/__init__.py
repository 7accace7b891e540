"""`--redact`. It works on the input, before anything is rendered, so that no markup can hide a name."""
