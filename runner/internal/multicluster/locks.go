package multicluster

import "sync"

// Locks has one lock for each cluster, by its ID. Its zero value is ready for use.
type Locks struct {
	mutex sync.Mutex
	byID  map[string]*sync.Mutex
}

// Lock waits until nobody else holds the cluster. An empty ID is that of no known cluster, and never waits.
func (l *Locks) Lock(id string) (unlock func()) {
	l.mutex.Lock()
	if l.byID == nil {
		l.byID = map[string]*sync.Mutex{}
	}
	if l.byID[id] == nil || id == "" {
		l.byID[id] = &sync.Mutex{}
	}
	lock := l.byID[id]
	l.mutex.Unlock()

	lock.Lock()
	return lock.Unlock
}
