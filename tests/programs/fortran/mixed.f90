! Shares its present data with C.
program mixed
  use check
  use iso_c_binding
  implicit none
  interface
    subroutine double_them(values, count) bind(c)
      import
      integer(c_int) :: values(*)
      integer(c_int), value :: count
    end subroutine
  end interface
  integer(c_int) :: values(n), i

  !$acc data copyout(values)
  !$acc parallel loop
  do i = 1, n
    values(i) = i
  end do
  call double_them(values, n)
  !$acc end data
  call expect(sum(values) == n * (n + 1), 'shared data')
  call passed
end program
