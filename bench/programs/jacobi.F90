! Prints the seconds that a step takes in the quickest batch, and a sum of the result. The argument is the size.
program jacobi
  implicit none
  real(8), allocatable :: old(:, :), next(:, :)
  real(8) :: change, best = huge(1d0)
  integer :: n, steps, batch, step, i, j
  integer(8) :: start, finish, rate
  character(16) :: argument

  call get_command_argument(1, argument)
  read (argument, *) n
  steps = max(2, 10000000 / n**2)
  allocate (old(n, n), next(n, n), source=0d0)
  old(:, 1) = 100
  do batch = 1, 10
    call system_clock(start, rate)
    do step = 1, steps
      change = 0
#ifdef TARGET
      !$omp target teams distribute parallel do private(i) reduction(max: change)
#else
      !$omp parallel do private(i) reduction(max: change)
      !$acc parallel loop collapse(2) reduction(max: change)
#endif
      do j = 2, n - 1
        do i = 2, n - 1
          next(i, j) = 0.25d0 * (old(i, j - 1) + old(i - 1, j) + old(i + 1, j) + old(i, j + 1))
          change = max(change, abs(next(i, j) - old(i, j)))
        end do
      end do
#ifdef TARGET
      !$omp target teams distribute parallel do private(i)
#else
      !$omp parallel do private(i)
      !$acc parallel loop collapse(2)
#endif
      do j = 2, n - 1
        do i = 2, n - 1
          old(i, j) = next(i, j)
        end do
      end do
    end do
    call system_clock(finish)
    best = min(best, real(finish - start, 8) / rate / steps)
  end do
  print '(es12.6, 1x, f0.6)', best, sum(old) + change
end program
