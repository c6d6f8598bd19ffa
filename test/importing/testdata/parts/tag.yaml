{type: string, maxLength: 3}
