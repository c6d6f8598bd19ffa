module github.com/nodgate/nodgate/test

go 1.26.0
