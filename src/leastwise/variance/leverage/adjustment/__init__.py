"""The correction of one piece for leverage: its own blocks of the hat matrix, and their inverse powers."""
