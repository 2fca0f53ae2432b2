module graymq/graymqtest

go 1.22
