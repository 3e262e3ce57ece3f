! A module whose procedure and variable a main program's regions use.
module physics
  implicit none
  real(8) :: gravity(2) = 0
  !$omp declare target(gravity)
  type :: body
    integer :: count
    real(8), allocatable :: heights(:)
  end type
contains
  pure real(8) function fallen(time)
    !$omp declare target
    real(8), intent(in) :: time
    fallen = gravity(2) * time**2 / 2
  end function
end module
