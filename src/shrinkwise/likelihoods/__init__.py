"""How a row is measured. One file a likelihood; `interface` says what each must supply."""
