"""What users keep: versioned JSON reports and tickets, written and read back."""
