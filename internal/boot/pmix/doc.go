// Package pmix is a client of PMIx, through the launcher's own libpmix. Open MPI's
// mpirun and srun --mpi=pmix speak nothing else.
package pmix
