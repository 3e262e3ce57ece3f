C     Fixed form, with OpenMP and OpenACC on one loop.
      PROGRAM BOTH
      USE CHECK
      REAL A(N,2)
      DO 5 K = 0, 1
         CALL FILL(A, N, K .EQ. 1)
         CALL EXPECT(ALL(A(N,:) .EQ. [N+1, N+2]), 'both models')
    5 CONTINUE
c$acc kernels
c$acc&copy(A)
      DO 10 J = 1, 2
      DO 10 I = 1, N
   10 A(I,J) = 2 *
     &   A(I, J)
*$acc end kernels
      CALL EXPECT(A(3,2) .EQ. 10, 'labelled loops')
      CALL PASSED
      END

      SUBROUTINE FILL(A, N, ONGPU)
      REAL A(N,2)
      LOGICAL ON GPU
      A = 0
C$OMP PARALLEL DO IF(.NOT. ONGPU) PRIVATE(I)
C$ACC PARALLEL LOOP IF(ONGPU) COPYOUT(A)
      DO J = 1, 2
         DO I = 1, N
            A(I,J) = I + J
         END DO
      END DO
C$OMP END PARALLEL DO
      END
