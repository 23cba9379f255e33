"""The calendar that turns times into whole numbers of periods."""
