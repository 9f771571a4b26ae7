package job

// Reconcile is the scenario in which a controller reconciles each pod once.
const Reconcile Scenario = "reconcile"

// The subjects of Reconcile.
const (
	Controller            Subject = "controller"
	ControllerRuntimeLoop Subject = "controller-runtime-loop"
)

// ReconcileTime is the wall time for each reconcile, from the first to the last.
const ReconcileTime Figure = "reconcile-time"
