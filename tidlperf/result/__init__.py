"""What an analysis finds: the types of a report, and the sentences of its warnings."""
