! OpenACC's constructs, on Fortran's kinds of data.
module tables
  implicit none
  integer :: weights(2)
  !$acc declare create(weights)
  type :: field
    integer :: count
    real(8), allocatable :: values(:)
  end type
contains
  pure integer function weighted(k)
    !$acc routine seq
    implicit none
    integer, intent(in) :: k
    weighted = weights(2) * k
  end function
end module

program constructs
  use check
  use openacc
  use tables
  implicit none
  call data_regions
  call sections
  call scalars
  call several_loops
  call dependences
  call modules
  call atomics
  call first_statements
  call columns
  call array_syntax
  call passed
contains
  subroutine add_one(values)
    integer :: values(:, :), i, j
    !$ACC Parallel Loop Collapse(2) &
    !$acc&  present(values) async(2)
    do j = 1, size(values, 2)
      do i = 1, size(values, 1)
        values(i, j) = values(i, j) + 1
      end do
    end do
    !$acc end parallel loop
  end subroutine

  subroutine data_regions
    integer, allocatable :: a(:, :)
    logical :: is_apart, is_host
    allocate (a(0:n, 3), source=1)
    is_apart = acc_get_device_type() /= acc_device_host
    !$acc enter data copyin(a) async(2)
    call add_one(a)
    !$acc wait(2)
    call expect(acc_is_present(a) .and. all(a == merge(1, 2, is_apart)), 'enter data')
    call acc_update_self(a(:, 2))
    call expect(all(a(:, 2) == 2), 'acc_update_self')
    !$acc exit data copyout(a)
    call expect(all(a == 2) .and. (acc_is_present(a) .neqv. is_apart), 'exit data')
    !$acc serial copyout(is_host)
    is_host = acc_on_device(acc_device_host)
    !$acc end serial
    call expect(is_host .neqv. is_apart, 'acc_on_device')
  end subroutine

  subroutine sections
    integer :: a(6, 4), b(n), i
    a = 0
    !$acc data copy(a(2:5, :))
    call add_one(a(2:5, :))
    a(6, :) = 7
    !$acc wait
    !$acc end data
    call expect(all(a(:, 3) == [0, 1, 1, 1, 1, 7]), 'a section with gaps')
    b = 0
    if (n > 20) then
      !$acc parallel loop copyout(b(11:20))
      do i = 11, 20
        b(i) = i
      end do
      call expect(sum(b) == 155 .and. b(11) == 11, 'a section')
    end if
  end subroutine

  subroutine scalars
    integer :: sums(n), window(3), part, most, i, j
    logical :: are_positive
    most = 0; are_positive = .true.
    !$acc parallel loop gang private(window) reduction(max: most) reduction(.and.: are_positive)
    rows: do i = 1, n
      window = [i, 2 * i, 3 * i]
      part = 0
      !$acc loop vector reduction(+: part)
      do j = 1, 3
        part = part + window(j)
      end do
      sums(i) = part
      most = max(most, part)
      are_positive = are_positive .and. i /= 9
    end do rows
    call expect(all(sums == [(6 * i, i=1, n)]) .and. most == 6 * n .and. .not. are_positive, 'reductions')
  end subroutine

  subroutine several_loops
    integer :: a(n), b(n), step, i
    step = 1
    !$acc parallel copyout(a, b) firstprivate(step)
    step = step + 2
    !$acc loop
    do i = 1, n
      a(i) = step * i
    end do
    !$acc loop
    do i = 1, n
      b(i) = a(i) + step
    end do
    !$acc end parallel
    call expect(step == 1 .and. all(b == [(3 * i + 3, i=1, n)]), 'several loops')
  end subroutine

  subroutine dependences
    integer, target :: a(n)
    integer, pointer :: next(:)
    integer :: b(n), total, i, k
    next => a(2:)
    total = 0
    !$acc kernels copy(a)
    a(:) = 1
    do i = 1, n - 1
      next(i) = a(i) + 1
    end do
    do k = 1, 2
      do i = 1, n
        b(i) = a(i) * k
        if (b(i) > 4) then
          total = total + b(i)
        else if (k == 1) then
          total = total - 1
        end if
      end do
    end do
    do i = 2, n
      b(i) = b(i) + b(i - 1)
    end do
    !$acc end kernels
    call expect(a(n) == n .and. b(n) == n * (n + 1) .and. total == 3 * n * (n + 1) / 2 - 20, 'kernels')
  end subroutine

  subroutine modules
    type(field) :: f
    integer :: i
    f%count = n
    allocate (f%values(n), source=1d0)
    weights = [0, 10]
    !$acc update device(weights)
    !$acc data copyin(f) copy(f%values)
    !$acc kernels loop independent
    do i = 1, f%count
      f%values(i) = f%values(i) + weighted(i)
    end do
    !$acc end data
    call expect(f%values(n) == 1 + 10 * n, 'modules')
  end subroutine

  subroutine atomics
    integer :: counts(0:1), places(n), taken, own, i
    counts = 0; taken = 0
    !$acc parallel loop copy(taken)
    do i = 1, n
      !$acc atomic
      counts(mod(i, 2)) = counts(mod(i, 2)) + 1
      !$acc atomic capture
      taken = taken + 1
      own = taken
      !$acc end atomic
      places(own) = i
    end do
    call expect(all(counts == n / 2) .and. sum(places) == n * (n + 1) / 2, 'atomic')
  end subroutine

  subroutine first_statements
    integer, parameter :: table(3) = [5, 6, 7]
    character(3) :: word
    integer :: a(3), factor, step, i
    word = 'abc'
    do step = 1, 2
      !$acc parallel
      factor = 3 * step
      !$acc loop
      do i = 1, 3
        a(i) = factor * table(i) + ichar(word(i:i))
      end do
      !$acc end parallel
      call expect(a(3) == 21 * step + 99, 'first statements')
    end do
  end subroutine

  subroutine columns
    use iso_c_binding
    integer, target :: a(4, 3)
    integer :: i
    type(c_ptr) :: address
    a = 0
    !$acc enter data copyin(a(:, 1), a(:, 3))
    !$acc parallel loop present(a(:, 3))
    do i = 1, 4
      a(i, 3) = i
    end do
    !$acc exit data copyout(a(:, 1), a(:, 3))
    call expect(sum(a) == 10 .and. a(4, 3) == 4, 'two sections of one array')
    !$acc data create(a)
    !$acc host_data use_device(a)
    address = c_loc(a)
    !$acc end host_data
    !$acc end data
    call expect(c_associated(address, c_loc(a)) .eqv. acc_get_device_type() == acc_device_host, 'host_data')
  end subroutine

  subroutine array_syntax
    integer :: a(0:5, 3), b(6, 3), c(6), i
    b = reshape([(i, i=1, 18)], [6, 3])
    !$acc kernels
    a = max(b, 2) * 2
    a(:, 2) = a(:, 2) + b(6:1:-1, 3)
    c(:) = abs(-a(:, 2))
    !$acc end kernels
    call expect(all(a(0, :) == [4, 32, 26]) .and. all(c == [(31 + i, i=1, 6)]), 'array syntax')
    !$acc kernels
    c(2:) = c(:5)
    !$acc end kernels
    !$acc kernels
    c = c - c(1) + sum(b(:, 1))
    !$acc end kernels
    call expect(all(c == [21, 21, 22, 23, 24, 25]), 'arrays that overlap')
  end subroutine
end program
