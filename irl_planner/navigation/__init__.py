"""The navigator's components: goal tracking, replanning, input checks and the live map."""
