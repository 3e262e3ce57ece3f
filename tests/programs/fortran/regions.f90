! Target regions on Fortran's kinds of data.
program regions
  use check
  use omp_lib
  use physics
  implicit none
  call arrays
  call reductions
  call nested
  call modules
  call intrinsics
  call queued
  call passed
contains
  subroutine scale(values, factor)
    real(8), intent(inout) :: values(:, :)
    real(8), intent(in) :: factor
    integer :: i, j
    !$omp target teams distribute parallel do collapse(2) firstprivate(factor)
    do j = 1, size(values, 2)
      do i = 1, size(values, 1)
        values(i, j) = values(i, j) * factor
      end do
    end do
  end subroutine

  subroutine arrays
    real(8), allocatable, target :: grid(:, :)
    real(8), pointer :: column(:)
    integer :: i
    logical :: is_host
    allocate (grid(0:n - 1, 3), source=1d0)
    column => grid(:, 2)
    !$omp target data map(tofrom: grid)
    call scale(grid, 3d0)
    !$omp target parallel do
    do i = 1, n
      column(i) = column(i) + i
    end do
    !$omp target map(from: is_host)
    grid(:, 3) = grid(:, 1) + grid(n - 1:0:-1, 2)
    is_host = omp_is_initial_device()
    !$omp end target
    !$omp end target data
    call expect(all(grid(0, :) == [3, 4, 6 + n]), 'arrays')
    call expect(is_host .eqv. omp_get_default_device() == omp_get_initial_device(), 'omp_lib')
    !$omp target teams distribute parallel do map(tofrom: column(11:20))
    do i = 11, 20
      column(i) = -1
    end do
    call expect(all(column(10:11) == [13, -1]) .and. column(21) == 24, 'sections')
  end subroutine

  subroutine reductions
    real(8) :: total
    integer :: most, i
    total = 1
    most = 0
    !$omp target teams distribute parallel do reduction(+: total) reduction(max: most)
    do i = 1, 10 * n
      total = total + i
      most = max(most, mod(i, 97))
    end do
    call expect(total == 1 + 5 * n * (10 * n + 1) .and. most == 96, 'reductions')
  end subroutine

  ! Flang 22 gets this wrong with several threads in a team.
  subroutine nested
    integer :: sums(5), partial, i, j
    sums = 1
    !$omp target teams distribute private(partial)
    do j = 1, 5
      partial = 0
      !$omp parallel do reduction(+: partial)
      do i = 1, n
        partial = partial + i * j
      end do
      sums(j) = sums(j) + partial
    end do
    call expect(all(sums == [(1 + j * n * (n + 1) / 2, j=1, 5)]), 'nested')
  end subroutine

  subroutine modules
    type(body) :: stone
    integer :: i
    stone%count = n
    allocate (stone%heights(n), source=100d0)
    gravity = [0, 10]
    !$omp target update to(gravity)
    !$omp target teams distribute parallel do map(tofrom: stone, stone%heights)
    do i = 1, n
      stone%heights(i) = stone%heights(i) - fallen(real(i, 8)) + stone%count
    end do
    call expect(stone%heights(2) == 80 + n, 'modules')
  end subroutine

  pure function mixture(x, k) result(values)
    !$omp declare target
    real(8), intent(in) :: x
    integer, intent(in) :: k
    real(8) :: values(8)
    values = [sin(x) + cos(x) * tanh(x), exp(x) * log(x), x**k + x**1.5d0, mod(x, 0.3d0) + modulo(-x, 0.4d0), &
              sqrt(x) + atan2(x, 2d0), real(nint(x) + floor(x) + mod(k, 2) + k**k, 8), erf(x) + gamma(x), &
              real(sign(real(x), -1.0) * aint(real(x)), 8)]
  end function

  subroutine intrinsics
    real(8) :: found(8, 4)
    integer :: i
    !$omp target teams distribute parallel do map(from: found)
    do i = 1, 4
      found(:, i) = mixture(i * 0.7d0, i)
      if (sum(found(1:2, i)) > 1d9) stop 'too large'
    end do
    do i = 1, 4
      call expect(all(abs(found(:, i) - mixture(i * 0.7d0, i)) < 1d-12 * (1 + abs(found(:, i)))), 'intrinsics')
    end do
  end subroutine

  subroutine start_smoothing(values, order)
    real(8) :: values(0:n + 3, 2), window(4)
    integer :: order, i, k
    !$omp target teams distribute parallel do private(window) depend(inout: order) nowait
    do i = 0, n
      do k = 1, 4
        window(k) = values(i + k - 1, 1)
      end do
      values(i, 2) = window(1) + window(4)
    end do
  end subroutine

  ! Flang 22 gets `nowait` wrong on the host, and refuses `depend` on an update.
  subroutine queued
    real(8) :: values(0:n + 3, 2)
    integer :: order, i
    values(:, 1) = [(i, i=0, n + 3)]
    !$omp target data map(to: values)
    call start_smoothing(values, order)
    !$omp target update from(values) depend(inout: order) nowait
    !$omp taskwait
    !$omp end target data
    call expect(all(values(:n, 2) == [(2 * i + 3, i=0, n)]), 'queued')
  end subroutine
end program
