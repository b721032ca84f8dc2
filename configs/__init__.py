"""Settings, profiles and the errors that every layer shares."""
