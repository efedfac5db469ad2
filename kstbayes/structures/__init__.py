"""Knowledge structures, polytomous structures and skill maps."""
