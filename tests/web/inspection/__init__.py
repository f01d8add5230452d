"""Browser tests of the Inspection section."""
