# Ten samples at x = 1, of which nine are positive.
name: nine_in_ten
