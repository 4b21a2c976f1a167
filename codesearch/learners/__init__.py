"""Binary learners, and the trainers that fit many columns on one data set."""
