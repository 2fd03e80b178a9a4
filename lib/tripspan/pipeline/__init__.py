"""Settings, the run folder, the stages and the table of named methods."""
