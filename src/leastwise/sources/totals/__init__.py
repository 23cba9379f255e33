"""The search for rows that sum up other rows."""
