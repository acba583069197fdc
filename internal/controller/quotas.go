package controller

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

func (c *controller) quotaChanged(quota *corev1.ResourceQuota) {
	limited := c.ledger.quotas.Limits(quota.Namespace)
	if c.ledger.quotas.SetQuota(quota) {
		for key := range c.ledger.claims {
			if key.Namespace == quota.Namespace {
				c.ledger.charge(key)
			}
		}
	}
	if limited || c.ledger.quotas.Limits(quota.Namespace) {
		c.wake()
	}
}

func (c *controller) quotaDeleted(quota *corev1.ResourceQuota) {
	if c.ledger.quotas.Limits(quota.Namespace) {
		c.wake()
	}
	c.ledger.quotas.RemoveQuota(quota)
}

// charge counts what a claim has booked against its namespace's quotas.
func (l *ledger) charge(claim types.NamespacedName) {
	if !l.quotas.Limits(claim.Namespace) || l.claims[claim] == nil {
		return
	}
	e := l.claims[claim]
	var user *corev1.Pod
	for key := range l.users[claim] {
		if user = l.pods[key]; isReservedFor(e.status(), user) {
			break
		}
	}
	l.quotas.SetClaim(e.claim, e.booked(), user)
}
