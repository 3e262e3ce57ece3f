! Relaxes a plate that is hot along one edge. Its size is the first argument. Nothing here is particular to unibin.
program jacobi
  implicit none
  integer, parameter :: steps = 100
  real(8), allocatable :: old(:, :), next(:, :)
  real(8) :: change
  integer :: n, step, i, j
  character(16) :: argument

  n = 256
  call get_command_argument(1, argument)
  if (argument /= '') read (argument, *) n
  allocate (old(n, n), next(n, n), source=0d0)
  old(:, 1) = 100

  !$omp target data map(tofrom: old) map(alloc: next)
  do step = 1, steps
    change = 0
    !$omp target teams distribute parallel do collapse(2) reduction(max: change)
    do j = 2, n - 1
      do i = 2, n - 1
        next(i, j) = 0.25d0 * (old(i, j - 1) + old(i - 1, j) + old(i + 1, j) + old(i, j + 1))
        change = max(change, abs(next(i, j) - old(i, j)))
      end do
    end do
    !$omp target teams distribute parallel do collapse(2)
    do j = 2, n - 1
      do i = 2, n - 1
        old(i, j) = next(i, j)
      end do
    end do
  end do
  !$omp end target data

  print '(a, i0, a, f8.6, a, f9.6)', 'after ', steps, ' steps the largest change is ', change, &
    ', and the point below the edge has ', old(n / 2 + 1, 2)
end program
