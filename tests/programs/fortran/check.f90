! What the Fortran test programs have in common. Each ends with `call passed`, and so exits with 42.
module check
  implicit none
  integer, parameter :: n = 70
contains
  subroutine expect(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what
    if (condition) return
    print *, 'not so: ', what
    stop 2
  end subroutine

  subroutine passed
    stop 42, quiet=.true.
  end subroutine
end module
