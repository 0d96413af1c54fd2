func.func private @warning()
// -----
// expected-error@+1 {{never said}}
module {}
// -----
// expected-warning@+1 {{said of remark}}
func.func private @remark()
// -----
// expected-error@+1 {{said of error}}
func.func private @error()
